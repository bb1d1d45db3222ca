"""Public names, as saved files and error messages should give them."""

import inspect
import sys


def publish(module_name: str) -> None:
    """Make a module the home of the classes and functions in its `__all__`.

    A pickle names each class by its `__module__`. With the public name there, private modules can
    move without breaking saved models.
    """
    module = sys.modules[module_name]
    for public in (getattr(module, name) for name in module.__all__):
        if not (inspect.isclass(public) or inspect.isfunction(public)):
            continue
        for member in vars(public).values():  # or doctest would pass over the methods
            method = getattr(member, "__func__", member)
            if inspect.isfunction(method) and method.__module__ == public.__module__:
                method.__module__ = module_name
        public.__module__ = module_name

"""Networks: compiling the layers of skdisc.nn, and training them."""

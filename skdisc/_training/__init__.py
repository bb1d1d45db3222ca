"""What all models share: losses, targets, optimizers and the training loop."""

"""One LightningModule per update rule."""

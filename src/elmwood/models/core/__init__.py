"""What the estimators share: base classes, and the fitted values that they hold."""

"""From raw columns to finite inputs on a common scale."""

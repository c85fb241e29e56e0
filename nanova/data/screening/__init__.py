"""Statistical checks of a table before any fit: outliers, dependent inputs, repeated rows and the like."""

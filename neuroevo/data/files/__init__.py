"""From a file of any format to columns of numbers and a clock."""

"""Whether a model still fits a new log.

replay   the model's run on the log, and the signals by which each kind of change would show in its errors
start    what a record's unknown first state does to them
parts    the regression of those errors, and the rows at which it changes
usual    what the same finds on the log that the model came from
finding  the rules, and their words
api      `ne.check`, and what it gives
"""

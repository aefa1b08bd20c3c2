"""A user's own equations, from their text to a model. The text is only ever parsed, and never run.

graph        expressions as data, and their derivatives
expressions  one expression's text, against a list of what is allowed
reading      the TOML file
program      assignments as a register program, which one kernel runs for many lanes at once, or as C
integration  a row of time as such assignments
system       the equations, wired to a log's columns
network      what may be learnt beside them
dynamics     the fitted equations as a member of a model
"""

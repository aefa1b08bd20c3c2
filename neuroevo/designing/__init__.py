"""The experiment to run next.

lever        one input, and the signals that keep its limits
request      the user's limits, checked and matched to a model
forecast     the outputs' bands under a signal, and by how much they break their limits
ground       what a model says of the plant's pace, of a safe start and of those limits
information  how much error a refit is expected to leave
evolving     the search, a block of moves at a time
plain        steps without a model
api          `ne.design`, and what it gives
"""

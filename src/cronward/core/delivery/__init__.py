"""The delivery engine of the runner and the monitor: what a channel is sent next, and what its answer changes.

Each of the two stores its waiting alerts and loops: `turns.next_turn`, send, `outcomes.settle`.
"""

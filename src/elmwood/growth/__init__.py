"""Networks that add hidden nodes one at a time.

Start with `hi_dkielm.py` for HI-DKIELM, or with `incremental.py` for the eight incremental ELMs.
Both take their rows from `sample.py`, grow the networks of `network.py`, and end as `stopping.py`
says.
"""

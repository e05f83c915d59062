"""The kernels for head dims above 128.

A tile of 64 rows then fills 32 KiB, and its sums take half of a consumer's registers. Shared memory holds seven such
tiles, and none is set aside for results: those leave through stages that the producer reserves.
"""

"""What both ends of a secure round compute: Bonawitz et al. (2017), figure 4, and the encoding of updates.

``docs/secure-protocol.md`` gives the same in prose, with test vectors.
"""

"""Writes a function of this process, with all that it uses, as the text of one module.

That text is the fingerprint, and is what `Suite.save` writes, so the saved suite is the same system.
"""

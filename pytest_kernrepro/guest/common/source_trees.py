"""Holds the words by which a build names its source trees. The guest writes them, and the host reads them."""

#: `Build.compilers` holds a source tree's hash under one of these words, a space and the package's name.
CHECKOUT, EDITABLE, PATCHED = "checkout", "editable", "patched"
#: The key in `Build.details` that lists the trees. A build that was recorded before we looked for any lacks it.
LOOKED_FOR = "source trees"


def is_tree(name: str) -> bool:
    """Return whether a key of `Build.compilers` names a source tree."""
    return name.startswith((f"{CHECKOUT} ", f"{EDITABLE} ", f"{PATCHED} "))

"""Tables that keep a log of their files. A folder of theirs also holds rows that are deleted or not committed."""

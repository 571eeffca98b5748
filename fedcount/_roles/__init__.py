"""The rules for roles that live objects and files share."""

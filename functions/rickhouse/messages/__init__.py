"""Request and reply models, and the operation table that every interface is generated from."""

"""The types of TFF and federated-language, live or as text."""

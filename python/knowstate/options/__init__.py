"""Every option, declared once for Python and the command. Nothing here imports pandas."""

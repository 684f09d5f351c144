"""Messages and files, in the layouts that utilities have, as blocks of samples."""

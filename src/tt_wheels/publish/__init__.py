"""Ship a wheelhouse with its page: to a folder, GitHub or Hugging Face."""

"""Start `vllm serve`, ask it questions, and explain its failures."""

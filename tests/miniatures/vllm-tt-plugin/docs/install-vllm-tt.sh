# This once needed vllm==0.1.0.
uv pip install --no-binary vllm vllm==0.26.0

"""NumPy's meaning for traced arrays, which `autolist.jit` gives them.

In such a call every traced array stands for one of NumPy's, and one of no dimensions for a NumPy
scalar. Each rule casts its operands to the dtypes that NumPy would compute in, and then calls
`jax.numpy`. What has no rule is refused.
"""

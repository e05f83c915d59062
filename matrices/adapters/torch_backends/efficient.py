from torch_backends import forced

scaled_dot_product_attention = forced("EFFICIENT_ATTENTION")

"""What the tests of gaps share."""

GRAPH = "import torch\ndef test_graph():\n    torch.cuda.CUDAGraph()\n"

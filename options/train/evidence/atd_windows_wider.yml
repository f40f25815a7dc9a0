# Window attention alone, widened to the multiply-adds of the whole network.
base: atd_whole.yml
name: evidence_atd_windows_wider
network_g: {dictionary: none, embed_dim: 34}

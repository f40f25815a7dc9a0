# A dictionary for each layer, and no refinement.
base: atd_whole.yml
name: evidence_atd_no_refinement
network_g: {dictionary: per_layer}

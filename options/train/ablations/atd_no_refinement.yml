# Table 1 of the ATD paper: ATD(-a), a dictionary for each layer and no refinement.
base: atd_adaptive.yml
name: atd_no_refinement
network_g: {dictionary: per_layer}

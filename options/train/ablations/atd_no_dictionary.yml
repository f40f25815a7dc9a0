# Table 1 of the ATD paper: ATD(-t), window attention alone.
base: atd_adaptive.yml
name: atd_no_dictionary
network_g: {dictionary: none}

# Table 4 of the AKDT paper: a doubled inner width.
base: ../akdt/sidd.yml
name: akdt_ratio_2
network_g: {inner_ratio: 2}

# Table 3 of the AKDT paper: the global path alone.
base: ../akdt/sidd.yml
name: akdt_global_only
network_g: {local_dilations: []}

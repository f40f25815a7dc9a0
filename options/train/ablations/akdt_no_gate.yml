# Table 5 of the AKDT paper: both noise-guided, without the gate.
base: ../akdt/sidd.yml
name: akdt_no_gate
network_g: {gate: false}

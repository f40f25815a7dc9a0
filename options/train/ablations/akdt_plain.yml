# Table 5 of the AKDT paper: plain attention and a plain FFN.
base: ../akdt/sidd.yml
name: akdt_plain
network_g: {attention: plain, ffn: plain, gate: false}

# Plain attention and a plain FFN.
base: akdt_guided.yml
name: evidence_akdt_plain
network_g: {attention: plain, ffn: plain, gate: false}

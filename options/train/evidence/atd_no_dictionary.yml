# Window attention alone.
base: atd_whole.yml
name: evidence_atd_no_dictionary
network_g: {dictionary: none}

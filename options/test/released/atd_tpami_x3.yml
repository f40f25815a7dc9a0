base: [../../base/test_sr.yml, ../../base/x3.yml]
name: atd_tpami_x3
network_g: {type: ATD, preset: atd_tpami}
path:
  pretrain_network_g: experiments/pretrained_models/tpami/002_ATD_SRx3_finetune.pth

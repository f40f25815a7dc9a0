base: [../../base/test_sr.yml, ../../base/x4.yml]
name: atd_tpami_x4
network_g: {type: ATD, preset: atd_tpami}
path:
  pretrain_network_g: experiments/pretrained_models/tpami/003_ATD_SRx4_finetune.pth

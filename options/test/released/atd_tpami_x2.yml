base: [../../base/test_sr.yml, ../../base/x2.yml]
name: atd_tpami_x2
network_g: {type: ATD, preset: atd_tpami}
path:
  pretrain_network_g: experiments/pretrained_models/tpami/001_ATD_SRx2_finetune.pth

base: [../../base/test_sr.yml, ../../base/x4.yml]
name: atd_light_tpami_x4
network_g: {type: ATD, preset: atd_light_tpami}
path:
  pretrain_network_g: experiments/pretrained_models/tpami/103_ATD_light_SRx4_finetune.pth

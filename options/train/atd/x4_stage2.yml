base: [x4_stage1.yml, ../../base/atd_stage2.yml]
name: atd_x4_stage2
datasets:
  train:
    gt_size: 384
path:
  pretrain_network_g: experiments/atd_x4_stage1/models/net_g_latest.pth

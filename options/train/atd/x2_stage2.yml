base: [x2_stage1.yml, ../../base/atd_stage2.yml]
name: atd_x2_stage2
datasets:
  train:
    gt_size: 192
path:
  pretrain_network_g: experiments/atd_x2_stage1/models/net_g_latest.pth

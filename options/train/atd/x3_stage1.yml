# ATD x3, fine-tuned from x2. The paper has no x3; this follows its x4.
base: [x2_stage1.yml, ../../base/x3.yml]
name: atd_x3_stage1
datasets:
  train:
    dataroot_gt: [datasets/DIV2K_x3/gt.lmdb, datasets/Flickr2K_x3/gt.lmdb]
    dataroot_lq: [datasets/DIV2K_x3/lq.lmdb, datasets/Flickr2K_x3/lq.lmdb]
    gt_size: 192
path:
  pretrain_network_g: experiments/atd_x2_stage1/models/net_g_latest.pth
  strict_load_g: false  # The head differs.
train:
  total_iter: 300000
  scheduler: {periods: [300000]}

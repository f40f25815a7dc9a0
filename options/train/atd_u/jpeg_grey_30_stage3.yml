base: [jpeg_grey_30_stage2.yml, ../../base/atd_u_stage3.yml]
name: atd_u_jpeg_grey_30_stage3
path:
  pretrain_network_g: experiments/atd_u_jpeg_grey_30_stage2/models/net_g_latest.pth

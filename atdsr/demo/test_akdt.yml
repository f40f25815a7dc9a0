name: demo_akdt
model_type: RestorationModel
scale: 1
datasets:
  test: {name: photos, type: GaussianNoiseDataset, dataroot_gt: datasets/demo/test, sigma_test: 25}
network_g: {type: AKDT, preset: akdt_tiny}
path:
  pretrain_network_g: experiments/demo_akdt/models/net_g_latest.pth
val:
  save_img: true
  metrics:
    psnr: {type: psnr}

base: ../akdt/sidd.yml
name: akdt_released_sidd
path:
  pretrain_network_g: experiments/pretrained_models/akdt/sidd.pth

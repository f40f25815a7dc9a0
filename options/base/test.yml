model_type: RestorationModel
val:
  save_img: true
  memory_gb: 24  # Keeps benchmark images whole, as far as the machine has that much.
  metrics:
    psnr: {type: psnr, crop_border: 0}
    ssim: {type: ssim, crop_border: 0}

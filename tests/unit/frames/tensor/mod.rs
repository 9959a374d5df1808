mod gather;
mod layout;
mod npy;

mod shop {
    pub trait Priced {
        fn price(&self) -> u32;
    }

    pub struct Load(pub u32);

    impl Load {
        pub fn weigh(&self) -> u32 {
            self.0
        }
    }

    impl Priced for Load {
        fn price(&self) -> u32 {
            Some(2).map_or(0, |rate| self.weigh() * rate)
        }
    }

    #[repr(i32)]
    pub enum Signed {
        Below(u8) = -1,
        Above(u8) = 200,
    }
}

fn main() {
    let priced: &dyn shop::Priced = &shop::Load(4);
    let (wide, signed) = (Some(5u128), [shop::Signed::Below(1), shop::Signed::Above(2)]);
    std::hint::black_box((priced.price(), &wide, &signed));
}

// Whether a variant fits, and choosing the best that does.

/// An error is what is lacking.
type Fit<T = ()> = Result<T, &'static str>;

fn require(holds: bool, lacking: &'static str) -> Fit {
    holds.then_some(()).ok_or(lacking)
}

fn row_of(variant: &Variant) -> Fit<&'static Row> {
    let index = VARIANTS.binary_search_by(|own| own.name.cmp(variant.name));
    index.map(|index| &ROWS[index]).map_err(|_| "a variant of this library")
}

impl Declared {
    fn is(&self, given: &Constant) -> bool {
        if given.name.is_empty() || self.name.is_empty() {
            given.id == self.id
        } else {
            given.name == self.name
        }
    }
}

/// A variant with the host's constants applied.
struct Specialized<'a> {
    variant: &'a Variant,
    row: &'static Row,
    constants: Vec<Declared>,
    values: Vec<u64>,
}

impl<'a> Specialized<'a> {
    fn new(variant: &'a Variant, row: &'static Row, constants: &[Constant]) -> Fit<Self> {
        let mut specialized = Self { variant, row, constants: row.constants.to_vec(), values: Vec::new() };
        constants.iter().try_for_each(|given| specialized.set(given))?;
        for step in row.sizes.steps {
            specialized.values.push(specialized.run(step));
        }
        require(specialized.values[row.sizes.is_valid] != 0, "constants that leave every size at least 1")?;
        Ok(specialized)
    }

    fn set(&mut self, given: &Constant) -> Fit {
        let Some(declared) = self.constants.iter_mut().find(|declared| declared.is(given)) else {
            let siblings = VARIANTS.iter().zip(ROWS).filter(|(other, _)| other.kernel == self.variant.kernel);
            let is_known = siblings.flat_map(|(_, row)| row.constants).any(|declared| declared.is(given));
            return require(is_known, "a constant that the kernel has");
        };
        require(given.size == declared.size, "a constant of the size that the shader declares")?;
        let bits = given.bits & (u64::MAX >> (64 - 8 * declared.size));
        require(!declared.is_fixed || bits == declared.bits, "the value at which the kernel file fixes a constant")?;
        (declared.bits, declared.is_set) = (bits, true);
        Ok(())
    }

    fn run(&self, step: &Step) -> u64 {
        let (a, b) = (|| self.values[step.a], || self.values[step.b]);
        match step.op {
            Op::Value => step.value,
            Op::Constant => {
                let set = self.constants.iter().find(|constant| constant.is_set && constant.id as usize == step.a);
                set.map_or(step.value, |constant| constant.bits)
            }
            Op::Add => a().wrapping_add(b()),
            Op::Subtract => a().wrapping_sub(b()),
            Op::Multiply => a().wrapping_mul(b()),
            Op::Divide => a().checked_div(b()).unwrap_or(0),
            Op::ShiftLeft | Op::ShiftRight if b() >= 64 => 0,
            Op::ShiftLeft => a() << b(),
            Op::ShiftRight => a() >> b(),
            Op::And => a() & b(),
            Op::Or => a() | b(),
            Op::Xor => a() ^ b(),
            Op::Less => u64::from(a() < b()),
            Op::Select if a() == 0 => self.values[step.c],
            Op::Select => b(),
        }
    }

    fn local_size(&self) -> [u32; 3] {
        self.row.sizes.local_size.map(|step| self.values[step] as u32)
    }

    fn invocations(&self) -> u64 {
        self.local_size().iter().fold(1, |product: u64, &size| product.saturating_mul(size.into()))
    }

    fn is_offered(&self, wanted: &Matrix, offered: &MatrixProduct) -> bool {
        let [rows, columns, depth, scope] =
            [wanted.rows, wanted.columns, wanted.depth, wanted.scope].map(|step| self.values[step] as u32);
        let MatrixProduct { m, n, k, a, b, c, result } = *offered;
        scope == SUBGROUP_SCOPE
            && match wanted.usage {
                Use::A => [rows, columns, wanted.a] == [m, k, a],
                Use::B => [rows, columns, wanted.b] == [k, n, b],
                Use::Accumulator => [rows, columns] == [m, n] && (wanted.c == c || wanted.result == result),
                Use::Product => {
                    [rows, columns, depth, wanted.a, wanted.b, wanted.c, wanted.result] == [m, n, k, a, b, c, result]
                }
            }
    }
}

impl Device {
    /// The first thing that the device lacks to run the variant with these constants, if it lacks any.
    pub fn unmet(&self, variant: &Variant, constants: &[Constant]) -> Option<&'static str> {
        self.fit(variant, constants).err()
    }

    fn fit<'a>(&self, variant: &'a Variant, constants: &[Constant]) -> Fit<Specialized<'a>> {
        let row = row_of(variant)?;
        self.fit_needs(row.needs)?;
        let specialized = Specialized::new(variant, row, constants)?;
        if row.is_compute {
            self.fit_limits(&specialized)?;
        }
        self.fit_subgroups(&specialized)?;
        for wanted in row.sizes.matrices {
            let is_offered = self.matrices.iter().any(|offered| specialized.is_offered(wanted, offered));
            let is_unknown = self.matrices.is_empty() && wanted.usage != Use::Product;
            require(is_offered || is_unknown, "a cooperative matrix of its shape and types")?;
        }
        Ok(specialized)
    }

    fn fit_needs(&self, needs: &[Need]) -> Fit {
        needs.iter().try_for_each(|need| require(self.meets(need), need.name))
    }

    fn fit_limits(&self, s: &Specialized<'_>) -> Fit {
        let sizes_fit = s.local_size().iter().zip(&self.max_local_size).all(|(size, most)| size <= most);
        let shared_bytes = s.values[s.row.sizes.shared_bytes];
        require(sizes_fit, "a larger maxComputeWorkGroupSize")?;
        require(s.invocations() <= self.max_invocations.into(), "a larger maxComputeWorkGroupInvocations")?;
        require(shared_bytes <= self.max_shared_bytes.into(), "a larger maxComputeSharedMemorySize")
    }

    /// The subgroup sizes that a pipeline can count on. From SPIR-V 1.6, the size may vary unless one is required.
    fn guaranteed_sizes(&self, variant: &Variant) -> u32 {
        if self.has_one_size || self.can_require_size() {
            self.subgroup_sizes
        } else if self.runs_its_size() && variant.vulkan < VULKAN_1_3 {
            self.subgroup_size & self.subgroup_sizes
        } else {
            0
        }
    }

    fn has_subgroups_for(&self, s: &Specialized<'_>, size: u32) -> bool {
        self.max_subgroups == 0 || s.invocations() <= u64::from(self.max_subgroups) * u64::from(size)
    }

    fn fit_subgroups(&self, s: &Specialized<'_>) -> Fit {
        let (sure, possible) = (self.guaranteed_sizes(s.variant), self.subgroup_sizes);
        let (wave, widths, x) = (s.variant.wave, s.row.widths, s.local_size()[0]);
        if wave != 0 {
            require(wave & sure != 0, "the subgroup size that it assumes")?;
            require(x % wave == 0, "a local size x that is a multiple of its subgroup size")?;
            require(
                !self.can_require_size() || self.has_subgroups_for(s, wave),
                "a larger maxComputeWorkgroupSubgroups",
            )?;
        }
        let runs_one = if sure == 0 { possible != 0 && possible & !widths == 0 } else { widths & sure != 0 };
        require(widths == 0 || runs_one, "a subgroup size it is meant for")?;
        let is_whole = sure == 0 || x.trailing_zeros() >= sure.trailing_zeros();
        require(s.row.sizes.matrices.is_empty() || is_whole, "a local size x of whole subgroups, for matrices")
    }

    pub(in super::super) fn choose(
        &self,
        kernel: usize,
        request: &[i32],
        shape_class: Option<&str>,
        constants: &[Constant],
    ) -> Option<&'static Variant> {
        let choice = CHOICES[kernel].iter().find(|choice| {
            choice.request.iter().zip(request).all(|(own, &asked)| [ANY, asked].contains(own))
                && [ANY, self.tuned_device].contains(&choice.tuned_device)
                && [ANY.into(), self.vendor.into()].contains(&choice.vendor)
                && (choice.shape_class.is_empty() || shape_class == Some(choice.shape_class))
        })?;
        choice.variants.iter().map(|&index| &VARIANTS[index]).find(|variant| self.fit(variant, constants).is_ok())
    }
}

//! CryptographicHashContent.

use std::io::BufRead;

use blake2::Blake2b;
use flumen_model::{Batch, ColumnBuilder};
use flumen_processor::*;
use sha2::Digest;
use sha2::digest::consts::{U20, U32, U48, U64};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "CryptographicHashContent",
    summary: "Puts a hash of the content into an attribute.",
    details: "Content of any size is streamed. MD2, MD5 and SHA-1 can be forged, so use them only to match other systems.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("content_ALGORITHM", "The hash in lower-case hex, under a name such as `content_SHA-256`.")],
    build: |setup| Some(Processor::transform(setup.properties::<Settings>()?)),
};

relationships! {
    SUCCESS = "success": "FlowFiles that were hashed.";
    FAILURE = "failure": "Empty FlowFiles, if they are to fail.";
}

macro_rules! algorithms {
    ($($variant:ident = $name:literal: $digest:ty,)*) => {
        choices! {
            enum Algorithm { $($variant = $name,)* }
        }

        impl Transform for Settings {
            fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
                match self.algorithm {
                    $(Algorithm::$variant => self.hash::<$digest>(input, out, cx),)*
                }
            }

            fn reads_content(&self) -> bool {
                true
            }
        }
    };
}

algorithms! {
    Md2 = "MD2": md2::Md2,
    Md5 = "MD5": md5::Md5,
    Sha1 = "SHA-1": sha1::Sha1,
    Sha224 = "SHA-224": sha2::Sha224,
    Sha256 = "SHA-256": sha2::Sha256,
    Sha384 = "SHA-384": sha2::Sha384,
    Sha512 = "SHA-512": sha2::Sha512,
    Sha512To224 = "SHA-512/224": sha2::Sha512_224,
    Sha512To256 = "SHA-512/256": sha2::Sha512_256,
    Sha3To224 = "SHA3-224": sha3::Sha3_224,
    Sha3To256 = "SHA3-256": sha3::Sha3_256,
    Sha3To384 = "SHA3-384": sha3::Sha3_384,
    Sha3To512 = "SHA3-512": sha3::Sha3_512,
    Blake160 = "BLAKE2-160": Blake2b<U20>,
    Blake256 = "BLAKE2-256": Blake2b<U32>,
    Blake384 = "BLAKE2-384": Blake2b<U48>,
    Blake512 = "BLAKE2-512": Blake2b<U64>,
}

properties! {
    struct Settings {
        /// Whether empty content goes to `failure`.
        "Fail When Content Empty" refuse_empty: bool = "false",
        /// The hash function.
        "Hash Algorithm" algorithm: Algorithm = "SHA-256",
    }
}

impl Settings {
    fn hash<D: Digest>(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let mut hashes = ColumnBuilder::with_capacity(input.len());
        out.each(|flowfile, _| {
            if self.refuse_empty && flowfile.size() == 0 {
                return Err(Error::failed("the content is empty"));
            }
            let (mut digest, mut reader) = (D::new(), cx.read(flowfile.content()));
            while let bytes @ [_, ..] = reader.fill_buf()? {
                let len = bytes.len();
                digest.update(bytes);
                reader.consume(len);
            }
            hashes.resize(flowfile.row);
            hashes.push_with(|text| data_encoding::HEXLOWER.encode_append(&digest.finalize(), text));
            Ok(SUCCESS)
        })?;
        hashes.resize(input.len());
        out.set_column(format!("content_{}", self.algorithm.value()), hashes.finish());
        Ok(())
    }
}

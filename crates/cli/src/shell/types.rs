//! How Rust recognises and makes the JavaScript values of `js/values.js`.

use rquickjs::function::Constructor;
use rquickjs::{Atom, Ctx, Exception, Function, Object, Result, Value};

/// Prototypes, constructors and property names, looked up once.
pub struct Types<'js> {
    /// The context that they belong to.
    pub ctx: Ctx<'js>,
    /// `Object.prototype`.
    pub plain: Object<'js>,
    /// `ObjectId.prototype`.
    pub object_id: Object<'js>,
    /// `Long.prototype`.
    pub long: Object<'js>,
    /// `Date.prototype`.
    pub date: Object<'js>,
    /// `Date`.
    pub new_date: Constructor<'js>,
    /// `Date.prototype.getTime`.
    pub get_time: Function<'js>,
    /// The functions that make the rarer types, by name.
    pub makers: Object<'js>,
    /// Says how any other value is stored; see `lower` in `js/conversion.js`.
    pub lower: Function<'js>,
    /// The property that holds an ObjectId's digits or a Long's BigInt.
    pub value: Atom<'js>,
    /// `length`.
    pub length: Atom<'js>,
    /// A symbol under which a document that was read notes its doubles that are whole numbers.
    /// JavaScript can't tell 5.0 from 5, and without the note they would be written back as integers.
    pub doubles: Atom<'js>,
    /// A symbol under which a document notes the order of its fields, if JavaScript would move those named by numbers.
    pub order: Atom<'js>,
    /// A symbol for the method that gives a value's printed form.
    pub inspect: Atom<'js>,
}

impl<'js> Types<'js> {
    /// Reads the table that `js/conversion.js` leaves in `shell.types`.
    pub fn new(table: &Object<'js>) -> Result<Self> {
        let ctx = table.ctx();
        let symbol = |name: &str| Atom::from_value(ctx.clone(), &table.get::<_, Value>(name)?);
        Ok(Self {
            ctx: ctx.clone(),
            plain: table.get("plain")?,
            object_id: table.get("objectId")?,
            long: table.get("long")?,
            date: table.get("date")?,
            new_date: table.get("newDate")?,
            get_time: table.get("getTime")?,
            makers: table.get("makers")?,
            lower: table.get("lower")?,
            value: Atom::from_str(ctx.clone(), "value")?,
            length: Atom::from_str(ctx.clone(), "length")?,
            doubles: symbol("doubles")?,
            order: symbol("order")?,
            inspect: symbol("inspect")?,
        })
    }

    /// The fields of an object, in the order in which they were stored.
    pub fn each_field(
        &self,
        object: &Object<'js>,
        mut visit: impl FnMut(Atom<'js>, Value<'js>) -> Result<()>,
    ) -> Result<()> {
        let Some(order) = object.get::<_, Option<Function>>(self.order.clone())? else {
            return object.props().try_for_each(|field| field.and_then(|(name, value)| visit(name, value)));
        };
        order.call::<_, Vec<Value>>((object.clone(),))?.iter().try_for_each(|name| {
            let name = Atom::from_value(self.ctx.clone(), name)?;
            visit(name.clone(), object.get(name)?)
        })
    }

    /// Throws an `Error`.
    pub fn throw(&self, message: impl ToString) -> rquickjs::Error {
        Exception::throw_message(&self.ctx, &message.to_string())
    }
}

mod exact;
mod growth;
mod helpers;
mod model;
